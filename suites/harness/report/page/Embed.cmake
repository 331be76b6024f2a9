# Joins the page's three files into one string, kReportPage, so that the command needs none of them.
foreach(part html css js)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/page.${part} ${part})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/page.${part})
endforeach()
string(REPLACE "{{style}}" "${css}" html "${html}")
string(REPLACE "{{script}}" "${js}" html "${html}")
file(CONFIGURE OUTPUT page/report_page.hpp @ONLY CONTENT [[
#pragma once

inline constexpr const char* kReportPage = R"page(@html@)page";
]])
set_property(SOURCE report/report_folder.cpp
  PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/page)
